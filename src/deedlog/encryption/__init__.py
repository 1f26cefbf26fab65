"""Encrypting secrets, backups and archives."""
