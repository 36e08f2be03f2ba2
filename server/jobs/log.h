// The daemon's log, on standard error. Any thread may call.
#ifndef KILN_JOBS_LOG_H
#define KILN_JOBS_LOG_H

// Writes one line. Control characters in it become spaces, so a client's text can't forge another.
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

#endif
