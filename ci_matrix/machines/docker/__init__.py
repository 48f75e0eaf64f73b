"""The Docker engine. Only these modules and those of `images` import the SDK."""
