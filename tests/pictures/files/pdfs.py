"""Writes PDFs by hand, so that a test can have exactly the oddity that it is about."""

import zlib

HELVETICA = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"


def text(words, x=20, y=60, size=12, font="F"):
    string = f"({words})" if isinstance(words, str) else f"<{words.hex()}>"
    return f"BT/{font} {size} Tf {x} {y} Td{string}Tj ET "


def placed(name, x, y, width, height):
    return f"q {width} 0 0 {height} {x} {y} cm/{name} Do Q "


def cid_font(name, encoding="UniGB-UCS2-H", ordering="GB1", more=""):
    """One that is not embedded."""
    return (
        f"<</Type/Font/Subtype/Type0/BaseFont/{name}/Encoding/{encoding}{more}/DescendantFonts[<</Type/Font"
        f"/Subtype/CIDFontType2/BaseFont/{name}/CIDSystemInfo<</Registry(Adobe)/Ordering({ordering})/Supplement 0>>"
        f"/FontDescriptor<</FontName/{name}/Flags 6>>>>]>>"
    )


class Pdf:
    def __init__(self, inherited=""):
        self._objects, self._pages, self._inherited = [b"", b""], [], inherited

    def add(self, content):
        self._objects.append(content.encode() if isinstance(content, str) else content)
        return f" {len(self._objects)} 0 R "

    def stream(self, content, entries=""):
        packed = zlib.compress(content.encode("latin-1") if isinstance(content, str) else content, 1)
        return self.add(
            f"<<{entries}/Filter/FlateDecode/Length {len(packed)}>>stream\n".encode() + packed + b"\nendstream"
        )

    def picture(self, width, height, samples=None, entries="/ColorSpace/DeviceGray"):
        samples = b"\x80" * (width * height) if samples is None else samples
        return self.stream(samples, f"/Subtype/Image/Width {width}/Height {height}/BitsPerComponent 8{entries}")

    def unicode_map(self, characters):
        pairs = "".join(f"<{code:02x}><{each.encode('utf-16-be').hex()}>" for code, each in characters.items())
        ranges = "1 begincodespacerange<00><ff>endcodespacerange"
        return self.stream(f"begincmap {ranges} {len(characters)} beginbfchar {pairs} endbfchar endcmap")

    def page(self, content, size=(216, 108), entries="", font=HELVETICA, **objects):
        named = "".join(f"/{name} {reference}" for name, reference in objects.items())
        own = f"/MediaBox[0 0 {size[0]} {size[1]}]/Resources<</Font<</F {font}>>/XObject<<{named}>>>>"
        own = "" if self._inherited else own
        self._pages.append(self.add(f"<</Type/Page/Parent 2 0 R{own}/Contents{self.stream(content)}{entries}>>"))
        return self

    def again(self, times):
        self._pages += self._pages[-1:] * times
        return self

    def missing_page(self):
        self._pages.append(" 9999 0 R ")
        return self

    def bytes(self, catalog="", trailer=""):
        self._objects[0] = f"<</Type/Catalog/Pages 2 0 R{catalog}>>".encode()
        self._objects[1] = (
            f"<</Type/Pages/Count {len(self._pages)}/Kids[{''.join(self._pages)}]{self._inherited}>>".encode()
        )
        file, index = bytearray(b"%PDF-1.7\n"), f"xref\n0 {len(self._objects) + 1}\n0000000000 65535 f \n"
        for number, content in enumerate(self._objects, 1):
            index += f"{len(file):010} 00000 n \n"
            file += b"%d 0 obj\n%s\nendobj\n" % (number, content)
        end = f"trailer<</Root 1 0 R/Size {len(self._objects) + 1}{trailer}>>\nstartxref\n{len(file)}\n%%EOF\n"
        return bytes(file + (index + end).encode())


def ordinary():
    return Pdf().page(text("Invoice 48213"), (595, 842)).bytes()


def endless():
    """Takes little memory, and minutes to draw."""
    return Pdf().page("0 0 m 1190 40 l 1100 1680 l 9 1600 l f " * 20_000, (1190, 1684)).bytes()
