// Escapes what a terminal would obey.
#include "client/base/terminal_text.h"

#include "client/base/utf8.h"

#include <string.h>
#include <wchar.h>

// The last ranges break lines, or turn the direction of the text around.
static bool is_control(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

size_t write_terminal_span(FILE *stream, const char *text, size_t size) {
    size_t width = 0;
    for (const char *end = text + size; text < end;) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        char shown[sizeof "\\u0000"] = {0};
        bool is_escaped = length == 0 || is_control(code);
        if (!is_escaped)
            memcpy(shown, text, length);
        else if (*text == '\n')
            strcpy(shown, "\\n");
        else if (length <= 1)
            snprintf(shown, sizeof shown, "\\x%02x", (unsigned char)*text);
        else
            snprintf(shown, sizeof shown, "\\u%04x", (uint16_t)code);
        int columns = is_escaped ? (int)strlen(shown) : wcwidth((wchar_t)code);
        width += columns < 0 ? 1 : (size_t)columns;
        if (stream)
            fputs(shown, stream);
        text += length > 0 ? length : 1;
    }
    return width;
}

size_t write_terminal_text(FILE *stream, const char *text) {
    return write_terminal_span(stream, text, strlen(text));
}
