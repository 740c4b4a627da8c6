"""Compiles a recipe, its review sheet and what a reader found into ops. Nothing below this sees a recipe's levels."""
