"""Evaluates the formulas of `derive` on one episode. `recipe/formulas.py` parses them."""
