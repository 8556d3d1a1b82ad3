"""From a raw DataFrame to a network's inputs and targets, as plain data that can be stored and exported.

Inputs take two steps. `columns` turns a frame into one matrix of numbers, a column each; `features` turns
that matrix into the network's inputs by arithmetic alone. `learning` sets both up from training rows.
"""
