"""At load: turns a program into a plan, on symbols, so that it holds at every size."""
