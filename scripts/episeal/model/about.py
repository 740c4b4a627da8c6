"""What a recipe says about a dataset for its readers."""

from pydantic import Field

from episeal.model.section import Section, Texts


class About(Section):
    description: str | None = Field(None, description="A few sentences for the card, as plain text.")
    license: str | None = Field(None, description="The release's licence, such as `cc-by-4.0`. There is no default.")
    authors: Texts = Field([], description="Who made it.")
    citation: str | None = Field(None, description="How to cite it, as BibTeX or plain text.")
