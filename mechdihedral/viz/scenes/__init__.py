"""Pictures of graphs, as dots, lines and labels. `still.py` prints them, and templates/scene.js shows them."""
