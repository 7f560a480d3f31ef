// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/sim/air.h>

#include <filesystem>

namespace rfprint::sim
{

/// The bench as another process sets it. Each line is a key and its value: first the conditions,
/// and then after each line `tag`, a tag. The writer replaces the file whole.
class SceneFile
{
public:
    explicit SceneFile(std::filesystem::path path) : d_path(std::move(path)) {}

    /// Sets the scene if the file has changed. Throws std::invalid_argument if it makes no sense.
    void update(Air& air);

private:
    const std::filesystem::path d_path;
    std::string d_text;
};

} // namespace rfprint::sim
