"""Adapters to array libraries. Each is imported when the first of its arrays arrives."""
