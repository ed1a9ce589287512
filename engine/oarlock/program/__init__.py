"""The SSA program that every later step works on: sizes, types, operators and blocks."""
