"""Pictures in, boxes and text out.

    recipes/     at load: what a model's side-car file and oarlock.yaml say about its pictures
    decode       bytes -> upright RGB pixels
    network      pixels -> tensors -> the model's outputs
    tasks/       outputs -> results in the picture's pixels
    analysis     those three in a row, for the `members` of a model or pipeline
    route        over HTTP; `offline` does the same for files

Pillow and OpenCV are slow to import and large, so the server imports `analysis` only once it expects pictures.
"""
