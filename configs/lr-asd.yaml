# Adds LR-ASD to the linking of turns to faces. Put it after a preset, or give it to `identify`.
# Add models.dir=FOLDER, the folder that holds finetuning_TalkSet.model (docs/models.md).
conversation:
  linker: lr-asd
