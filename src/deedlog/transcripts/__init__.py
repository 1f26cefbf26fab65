"""Importing conversations from other programs' files, and exporting them.

An import has three stages, which `importer` drives. `input_files` and `json_records` turn paths into JSON values. A
module of `formats` turns those into a `Transcript`. A module of `loaders` appends what the log lacks of it.
"""
