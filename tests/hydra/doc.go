// Package hydra tests Hydra's API as its clients use it, against a real server.
package hydra
