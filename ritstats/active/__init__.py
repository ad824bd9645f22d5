from .selection import select
