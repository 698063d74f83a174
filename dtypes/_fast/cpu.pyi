"""Importing this module makes it the backend for host memory."""
