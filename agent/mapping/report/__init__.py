"""The report: what was measured on a bundle, as one HTML file."""
