"""The paper as data: its cells, its published figures, and the recipes that give a cell its settings."""
