# A laptop or a server with no GPU: ernie-ft train --config cpu
# Keys are the flags of `ernie-ft train`, and a flag overrides its key. Paths start at the working folder.
data_root: ./data
device: cpu

# The image tower stays frozen and encodes each image once, so a run takes minutes.
tune: text

# Classes are then fitted in closed form. For captions, the length and the learning rate follow the data.
seed: 42
