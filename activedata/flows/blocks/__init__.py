"""The library of blocks, each written as a user would write it.

Those that work record by record or by key are made of `Rows` operators. So they run on either engine, a record that
crashes one has its file and line, and explanations and examples pass through them.
"""
