"""The networks for tables, images and text, and the adapter for a module of your own."""
