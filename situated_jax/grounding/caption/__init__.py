"""The caption listener: which category of an image a caption will name next."""
