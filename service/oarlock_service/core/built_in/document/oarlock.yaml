task: document
detector: PP-OCRv5_mobile_det
recognizer: PP-OCRv5_mobile_rec
layout: PP-DocLayout-L
table: SLANet_plus
