"""Merging the layouts that a page showed, one after another, into one that has all their rows."""
