"""A fit as one NetCDF file. docs/output.md describes the format."""
