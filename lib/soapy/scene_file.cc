// SPDX-License-Identifier: GPL-3.0-or-later
#include "scene_file.h"

#include <fstream>
#include <sstream>

namespace rfprint::sim
{
namespace
{

template <class Record>
void set_field(Record& record, const std::string& key, std::istream& value)
{
    bool found = false;
    Record::fields(record,
                   [&](const char* name, auto& field) { found |= key == name && value >> field; });
    if (!found)
        throw std::invalid_argument("the scene has a bad line for " + key);
}

} // namespace

void SceneFile::update(Air& air)
{
    std::stringstream text;
    if (!(text << std::ifstream(d_path).rdbuf()))
        throw std::invalid_argument("cannot read the scene " + d_path.string());
    if (text.view() == d_text)
        return;
    d_text = text.str();
    Conditions conditions;
    std::vector<TagSpec> tags;
    for (std::string key; text >> key;)
        if (key == "tag")
            tags.emplace_back();
        else
            tags.empty() ? set_field(conditions, key, text) : set_field(tags.back(), key, text);
    air.set_scene(conditions, tags);
}

} // namespace rfprint::sim
