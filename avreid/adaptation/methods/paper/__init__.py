"""The papers' methods, and their rules for rho."""
