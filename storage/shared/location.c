// Turns s3://BUCKET/PREFIX or an HTTP URL into the URL that objects' paths follow.
#include "storage/shared/location.h"

#include "proto/environment.h"
#include "storage/shared/secrets.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

// Even an endpoint and a prefix with every byte escaped fit in a location.
enum { MAX_GIVEN_URL = LOCATION_URL_SIZE / 4 - 64, MAX_REGION = 32 };

static const char bucket_scheme[] = "s3://", out_of_memory[] = "out of memory";

static bool starts_with(const char *url, const char *scheme) {
    return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

static size_t name_length(const char *text, const char *punctuation) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) ||
           (text[length] && strchr(punctuation, text[length])))
        length++;
    return length;
}

static const char *check_parts(CURLU *parsed, const char *url) {
    char *user = NULL;
    CURLUcode code = parsed ? curl_url_set(parsed, CURLUPART_URL, url, 0) : CURLUE_OUT_OF_MEMORY;
    if (code == CURLUE_OK)
        code = curl_url_get(parsed, CURLUPART_USER, &user, 0);
    curl_free(user);
    if (code == CURLUE_OK)
        return "a password in the URL would show in logs and lists of processes; set "
               "KILN_SHARED_CACHE_USER and KILN_SHARED_CACHE_PASSWORD";
    return code == CURLUE_NO_USER         ? NULL
           : code == CURLUE_OUT_OF_MEMORY ? out_of_memory
                                          : "the URL is malformed";
}

static const char *check_http(const char *url) {
    if (!starts_with(url, "http://") && !starts_with(url, "https://"))
        return "expected s3://BUCKET/PREFIX, http://HOST/PATH or https://HOST/PATH";
    if (strlen(url) > MAX_GIVEN_URL)
        return "the URL is too long";
    if (strpbrk(url, "?#"))
        return "the URL can have no query or fragment";
    CURLU *parsed = curl_url();
    const char *problem = check_parts(parsed, url);
    curl_url_cleanup(parsed);
    return problem;
}

// HTTP clients and servers resolve the segments . and .., and so would leave the prefix.
static const char *check_bucket(const char *path) {
    size_t length = name_length(path, ".-_");
    if (length == 0 || (path[length] && path[length] != '/'))
        return "a bucket's name has letters, digits and characters of .-_";
    if (strlen(path) > MAX_GIVEN_URL)
        return "the URL is too long";
    for (; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length > 0 && length <= 2 && strspn(path, ".") == length)
            return "the URL can have no . or .. between its slashes";
    }
    return NULL;
}

const char *location_check(const char *url) {
    return starts_with(url, bucket_scheme) ? check_bucket(url + strlen(bucket_scheme))
                                           : check_http(url);
}

static void copy_url(struct location *location, const char *url) {
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    snprintf(location->url, sizeof location->url, "%.*s", (int)length, url);
}

// A signature covers the path with exactly the bytes escaped that RFC 3986 doesn't leave free.
static void append_path(struct location *location, const char *path) {
    char *end = strchr(location->url, '\0');
    while (*(path += strspn(path, "/"))) {
        *end++ = '/';
        for (; *path && *path != '/'; path++)
            end += sprintf(end, name_length(path, "-._~") ? "%c" : "%%%02X", (unsigned char)*path);
    }
}

// Amazon's certificates cover a bucket in the host's name only if it has no dot.
static void locate_at_amazon(struct location *location, const char *path) {
    size_t length = strcspn(path, "/");
    size_t in_host = name_length(path, "-") == length ? length : 0;
    snprintf(location->url, sizeof location->url, "https://%.*s%ss3.%s.amazonaws.com%s",
             (int)in_host, path, in_host ? "." : "", location->region,
             starts_with(location->region, "cn-") ? ".cn" : "");
    append_path(location, path + in_host);
}

static const char *either_variable(const char *first, const char *second) {
    return environment_value(first, environment_value(second, NULL));
}

static bool resolve_bucket(struct location *location, const char *path,
                           struct storage_error *error) {
    const char *region = either_variable("AWS_REGION", "AWS_DEFAULT_REGION");
    const char *endpoint = either_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    location->region = region ? region : "us-east-1";
    location->authorities = either_variable("AWS_CA_BUNDLE", "SSL_CERT_FILE");
    if (region && (region[name_length(region, "-_")] || strlen(region) > MAX_REGION))
        return storage_fail(error, "AWS_REGION needs the name of a region, such as eu-west-1");
    const char *problem = endpoint ? check_http(endpoint) : NULL;
    if (problem == out_of_memory)
        return storage_fail(error, "%s", problem);
    if (problem)
        return storage_fail(error, "AWS_ENDPOINT_URL needs http://HOST:PORT or https://HOST");
    if (endpoint) {
        copy_url(location, endpoint);
        append_path(location, path);
    } else {
        locate_at_amazon(location, path);
    }
    return aws_check_variables(error);
}

static bool resolve_plain(struct location *location, const char *url, struct storage_error *error) {
    copy_url(location, url);
    location->token = environment_value("KILN_SHARED_CACHE_TOKEN", NULL);
    location->user = environment_value("KILN_SHARED_CACHE_USER", NULL);
    location->password = environment_value("KILN_SHARED_CACHE_PASSWORD", NULL);
    location->authorities = environment_value("SSL_CERT_FILE", NULL);
    if (location->token && !fits_in_header(location->token))
        return storage_fail(error, "KILN_SHARED_CACHE_TOKEN has a space or a line's end in it");
    if (location->token && location->user)
        return storage_fail(error,
                            "set KILN_SHARED_CACHE_TOKEN or KILN_SHARED_CACHE_USER, not both");
    return location->user || !location->password ||
           storage_fail(error, "KILN_SHARED_CACHE_PASSWORD needs KILN_SHARED_CACHE_USER");
}

bool location_resolve(struct location *location, const char *url, struct storage_error *error) {
    const char *problem = location_check(url);
    *location = (struct location){0};
    if (problem)
        return storage_fail(error, "%s", problem);
    return starts_with(url, bucket_scheme)
               ? resolve_bucket(location, url + strlen(bucket_scheme), error)
               : resolve_plain(location, url, error);
}
