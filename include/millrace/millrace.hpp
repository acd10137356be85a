#pragma once

// The whole public API.
#include "millrace/store.hpp"
