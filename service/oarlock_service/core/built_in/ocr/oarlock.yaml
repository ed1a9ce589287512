task: ocr
detector: PP-OCRv5_mobile_det
recognizer: PP-OCRv5_mobile_rec
