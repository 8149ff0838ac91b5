"""Topologies: graphs of blocks, written in YAML.

`documents` reads the text, `outline` finds the topologies in it, and `expansion` makes one graph of them. `catalogue`
knows what the names stand for, `arguments` and `datatypes` check each block, and `wiring` turns it into operators.
"""
