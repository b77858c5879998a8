/* PCRE2: find every match of some patterns in generated prose, by backtracking and by its automaton. */
#include "../prose.h"
#include "pcre2.h"

#define SIZE (256 * 1024)

static char text[SIZE];

static const char *const patterns[] = {
    "\\b(\\w+)\\s+\\1\\b", "[0-9]+(?:\\.[0-9]+){1,3}", "(?i)TEA|rose|Moon|hill|dust|[aeiou]{4}",
    "[\\w.-]+@[\\w.-]+",   "(?m)^(?:\\S+ ){3}\\w*s\\b",   "(?<=\\s)[st][a-z]*?(?:e|n)(?=\\s)",
};

/* Says where the next match ends, or gives 0. Back references are beyond the automaton. */
static size_t find(const pcre2_code *code, size_t from, pcre2_match_data *match, int backtracks) {
    static int workspace[1000];
    int found = backtracks ? pcre2_match(code, (PCRE2_SPTR)text, SIZE, from, 0, match, NULL)
                           : pcre2_dfa_match(code, (PCRE2_SPTR)text, SIZE, from, 0, match, NULL, workspace, 1000);
    return found < 0 ? 0 : pcre2_get_ovector_pointer(match)[1];
}

int main(void) {
    uint64_t sum = 0;
    write_prose(text, SIZE);
    pcre2_match_data *match = pcre2_match_data_create(16, NULL);
    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++) {
        int error;
        PCRE2_SIZE offset;
        pcre2_code *code = pcre2_compile((PCRE2_SPTR)patterns[index], PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
        if (!code)
            return 1;
        for (int backtracks = index == 0; backtracks <= 1; backtracks++)
            for (size_t at = 0; (at = find(code, at, match, backtracks));)
                sum = mix(sum, at);
        pcre2_code_free(code);
    }
    printf("%016llx\n", (unsigned long long)sum);
}
