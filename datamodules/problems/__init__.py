"""PDE problems for coordinate networks: how to state one, and the shipped ones, a PDE a file."""

from datamodules.problems.catalogue import create_problem, list_problems
from datamodules.problems.conditions import Condition, Dirichlet, Initial, Neumann, Periodic
from datamodules.problems.domain import Domain, ball
from datamodules.problems.problem import Problem
from datamodules.problems.values import Coordinates, Values

__all__ = [
    "Condition",
    "Coordinates",
    "Dirichlet",
    "Domain",
    "Initial",
    "Neumann",
    "Periodic",
    "Problem",
    "Values",
    "ball",
    "create_problem",
    "list_problems",
]
