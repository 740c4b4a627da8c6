"""`python -m episeal`."""

from episeal.cli import app

app(prog_name="episeal")
