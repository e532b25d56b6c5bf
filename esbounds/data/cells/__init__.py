"""What a cell's text or type stands for: a number, an amount, a date or a code."""
