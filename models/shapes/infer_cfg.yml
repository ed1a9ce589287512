mode: paddle
draw_threshold: 0.5
metric: COCO
use_dynamic_shape: true
arch: FCOS
min_subgraph_size: 3
Preprocess:
- type: NormalizeImage
  is_scale: true
  norm_type: none
  mean:
  - 0.0
  - 0.0
  - 0.0
  std:
  - 1.0
  - 1.0
  - 1.0
- type: Permute
label_list:
- circle
- square
- triangle
