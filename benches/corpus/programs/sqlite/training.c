/* What a profile of SQLite is taken on: a forum's database, where the driver has a shop's. */
#include <stdio.h>

typedef struct sqlite3 sqlite3;
int sqlite3_open(const char *, sqlite3 **);
int sqlite3_exec(sqlite3 *, const char *, int (*)(void *, int, char **, char **), void *, char **);
int sqlite3_close(sqlite3 *);

static const char script[] =
    "CREATE TABLE member(id INTEGER PRIMARY KEY, handle TEXT UNIQUE, karma REAL);"
    "CREATE TABLE post(id INTEGER PRIMARY KEY, author INT, thread INT, title TEXT, votes INT);"
    "CREATE INDEX post_thread ON post(thread);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) "
    "INSERT INTO member SELECT i, 'm' || (i * 7919 % 10007), i % 97 / 4.0 FROM n;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) "
    "INSERT INTO post SELECT i, 1 + i * i % 1999, i * 31 % 701, hex(i * 2654435761 % 99991), i % 23 FROM n;"
    "CREATE INDEX post_author ON post(author, title);"
    "SELECT handle, count(*), avg(votes) FROM post JOIN member m ON m.id = author GROUP BY handle;"
    "SELECT title FROM post WHERE title LIKE '3_3%9' ORDER BY votes DESC, title;"
    "SELECT DISTINCT substr(title, 1, 6) FROM post WHERE votes BETWEEN 3 AND 9;"
    "UPDATE member SET karma = karma + (SELECT total(votes) FROM post WHERE author = member.id);"
    "UPDATE post SET title = lower(title) || '!' WHERE votes > 19;"
    "DELETE FROM post WHERE thread % 5 = 0;";

static int ignore(void *context, int count, char **values, char **names) {
    return 0;
}

int main(void) {
    sqlite3 *db;
    int status = sqlite3_open(":memory:", &db) || sqlite3_exec(db, script, ignore, NULL, NULL);
    for (int i = 0; i < 700 && !status; i++) {
        char sql[200];
        snprintf(sql, sizeof sql,
                 "INSERT INTO post VALUES(NULL, %d, %d, 'reply', 0);"
                 "SELECT title FROM post WHERE thread = %d ORDER BY votes LIMIT 3",
                 1 + i, i, i);
        status = sqlite3_exec(db, sql, ignore, NULL, NULL);
    }
    return status || sqlite3_close(db);
}
