"""A perceptron plus a straight line. Only `modules` needs JAX."""
