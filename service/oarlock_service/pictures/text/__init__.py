"""The geometry of text, which needs no model.

legibility   how small a picture's print is
tiles        a picture in overlapping parts, at the detector's scale
regions      a detector's map -> the outlines of lines
lone         a picture of one character, in which a detector finds no line
strips       an outline -> the line's pixels, straight and upright
characters   what a recogniser saw along a line -> its text
order        outlines -> reading order
"""
