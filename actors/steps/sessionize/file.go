package sessionize

// DefaultInto is the field that gets the session ID unless another is named.
const DefaultInto = "session_id"
