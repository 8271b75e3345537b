"""Loading, saving and running the model. Importing this package sets Paddle up and loads it, which takes seconds."""

from ernie_vil_ft.model.runtime import start_paddle

start_paddle()
