"""The words of the product as types. Nothing here reads a recording or runs a step."""
