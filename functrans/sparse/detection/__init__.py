"""Find which inputs of a linear map each of its results can depend on, for any other values.

The expanded jaxpr is run once, on arrays of the nodes of a `graph` in place of numbers. Moving
data only moves nodes, and arithmetic adds a node with edges to its operands. What each primitive
does is read from the plan that it gives the compiler, so none has a rule of its own here.

`contents` is what is known of an array, `formulas` evaluates plans on whole arrays of positions,
`updates` writes to arrays, `walking` interprets jaxprs, and `loops` takes all the steps of a loop
at once, after `steps` has counted them. `patterns` is the way in.
"""
