"""The other way out of the compiler: an object file that needs neither Python nor the runtime.

A program's IR names all that it asks of its surroundings, as symbols such as "runtime:share".
`compiler.runtime` resolves those to addresses in this process. Here they are given definitions,
which are linked into the same object. The emitter does not know which will happen.
"""
