"""Read a column of typed brackets as a whole.

``column`` reduces rows to distinct labels, and ``reader.read_labels`` turns those into bounds:

1. ``patterns`` sorts the labels by their shape, after ``spelling`` has put numbers into digits.
2. ``tokens``, ``outline`` and ``wording`` read each shape alone, in one of the ``dialects``.
3. ``typed`` and ``units`` give every label its plain bounds, and note what is doubtful.
4. ``rivals`` chooses among each label's possible ``readings``, so as to make one ``ladder``.
5. ``strays`` refuses numbers that do not belong, and ``gaps`` or ``dilution`` joins the rungs.
"""
