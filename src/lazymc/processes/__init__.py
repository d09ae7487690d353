"""Infinite random objects, written as a user would write them: from `sample`, `mem` and streams."""
