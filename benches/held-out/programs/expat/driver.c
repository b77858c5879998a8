/* Expat: parse a generated document with attributes, entities and comments, with namespaces and without. */
#include <string.h>

#include "../prose.h"
#include "expat.h"

#define LINES 12000
#define WIDTH 48

static char prose[LINES * WIDTH], document[LINES * 256];
static uint64_t sum;

static void opened(void *unused, const char *name, const char **attributes) {
    sum = mix(sum, strlen(name));
    for (; *attributes; attributes++)
        sum = mix(sum, (unsigned char)**attributes);
}

static void closed(void *unused, const char *name) { sum = mix(sum, (unsigned char)*name); }

static void text(void *unused, const char *start, int length) { sum += length; }

static int write_document(void) {
    static const char *const extras[] = {"", "&amp;", "&place;", "<!-- a remark -->", "<x:break/>", "&#233;", ""};
    char *end = document;
    end += sprintf(end, "<!DOCTYPE book [<!ENTITY place 'the quay'>]><book xmlns:x='urn:example'>");
    for (int line = 0; line < LINES; line++) {
        const char *words = prose + line * WIDTH;
        int kind = words[3] % 5;
        end += sprintf(end, "<entry%d id='%d' x:title=\"%.*s\">%.*s%s</entry%d>\n", kind, line, words[1] % 16,
                       words, words[2] % WIDTH, words, extras[words[4] % 7], kind);
    }
    return end + sprintf(end, "</book>") - document;
}

int main(void) {
    write_prose(prose, sizeof prose);
    int length = write_document();
    for (int round = 0; round < 20; round++) {
        XML_Parser parser = round % 2 ? XML_ParserCreateNS(NULL, ' ') : XML_ParserCreate(NULL);
        XML_SetHashSalt(parser, 1);
        XML_SetElementHandler(parser, opened, closed);
        XML_SetCharacterDataHandler(parser, text);
        if (XML_Parse(parser, document, length, 1) != XML_STATUS_OK)
            return 1;
        XML_ParserFree(parser);
    }
    printf("%016llx\n", (unsigned long long)sum);
}
