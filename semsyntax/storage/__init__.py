"""A fit as one NetCDF file. docs/files.md describes the format."""
