"""`episeal preview`: one episode through the recipe, without a build."""
