"""Formulas of parameters: simplifying them, and solving equations and inequalities for one unknown."""
