"""Neural operators: networks that map functions on a grid to functions on a grid."""
