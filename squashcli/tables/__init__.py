"""Bytes to Arrow tables and back."""
